"""Gives dlt its settings for one task: the scheduler's variables, and a ``.dlt`` folder beside the DAGs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dlt
from dlt.common.configuration import resolve_configuration
from dlt.common.configuration.container import Container
from dlt.common.configuration.providers import (
    ConfigProvider,
    ConfigTomlProvider,
    DictionaryProvider,
    SecretsTomlProvider,
)
from dlt.common.configuration.providers.airflow import AirflowSecretsTomlProvider
from dlt.common.configuration.specs.config_providers_context import (
    ConfigProvidersConfiguration,
    ConfigProvidersContainer,
)
from dlt.common.configuration.specs.pluggable_run_context import PluggableRunContext

Lookup = Callable[[str], str | None]


class _Variables(AirflowSecretsTomlProvider):
    """dlt's provider, with all its layouts of keys, asking ``lookup`` instead of Airflow."""

    def __init__(self, lookup: Lookup, *, only_secrets: bool, only_toml_fragments: bool) -> None:
        super().__init__(only_secrets, only_toml_fragments)
        self._lookup = lookup
        self._missing: dict[tuple[str, ...], tuple[Any, str]] = {}

    def get_value(self, key: str, hint: type, pipeline_name: Any, *sections: str) -> tuple[Any, str]:
        """dlt repeats most questions, and searches anew each time. Only finding a variable can change an answer."""
        question = (key, pipeline_name, *sections)
        if known := self._missing.get(question):
            return known
        answer = super().get_value(key, hint, pipeline_name, *sections)
        if answer[0] is None and not self.only_secrets:  # with that, the search depends on the hint
            self._missing[question] = answer
        return answer

    def _look_vault(self, full_key: str, hint: type) -> Any:
        value = self._lookup(full_key)
        if value is not None:
            self._missing.clear()
        return value


class _Providers(ConfigProvidersContainer):
    def __init__(self, providers: list[ConfigProvider], lookup: Lookup) -> None:
        super().__init__([self._replace(p, lookup) for p in providers])
        self._lookup = lookup

    @staticmethod
    def _replace(provider: Any, lookup: Lookup) -> ConfigProvider:
        if not isinstance(provider, AirflowSecretsTomlProvider):
            return provider
        return _Variables(lookup, only_secrets=provider.only_secrets, only_toml_fragments=provider.only_toml_fragments)

    def add_extras(self) -> None:
        config = resolve_configuration(ConfigProvidersConfiguration())
        place = len(self.providers)
        # dlt's own provider asks Airflow as soon as it is built, so it must not be.
        switch = DictionaryProvider()
        switch.set_value("enable_airflow_secrets", False, None, "providers")
        self.providers.insert(0, switch)
        try:
            super().add_extras()
        finally:
            self.providers.remove(switch)
        if config.enable_airflow_secrets:
            theirs = AirflowSecretsTomlProvider(**dict(config.airflow_secrets))
            self.providers.insert(place, self._replace(theirs, self._lookup))


@contextmanager
def task_settings(lookup: Lookup, project_dir: str, values: Mapping[str, Any]) -> Iterator[None]:
    """Inside, dlt reads variables through ``lookup``, also reads ``project_dir/.dlt``, and has ``values`` set.

    Afterwards dlt is as it was, for whatever else runs in the process.
    """
    with _providers(lookup, Path(project_dir, ".dlt")), dlt.config.values(values):
        yield


@contextmanager
def _providers(lookup: Lookup, settings_dir: Path) -> Iterator[None]:
    container = Container()
    started = PluggableRunContext in container
    context = container[PluggableRunContext] if started else PluggableRunContext()
    original = context.providers
    providers = list(original.providers)
    if settings_dir.is_dir():
        place = next((i for i, p in enumerate(providers) if isinstance(p, SecretsTomlProvider)), len(providers))
        providers[place:place] = [SecretsTomlProvider(str(settings_dir)), ConfigTomlProvider(str(settings_dir))]
    context.providers = _Providers(providers, lookup)
    try:
        if started:
            yield
        else:
            with container.injectable_context(context):
                yield
    finally:
        context.providers = original
