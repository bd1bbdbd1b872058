"""``plan`` and ``apply``: for a pipeline whose load keeps failing."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from airflow_dlt_lineage.cli.heals import heal_data, heal_lines
from airflow_dlt_lineage.cli.policy_options import policy_settings
from airflow_dlt_lineage.cli.result import Exit, Result, count, refusal_data, refusal_lines, statements
from airflow_dlt_lineage.cli.saved_plan import SavedPlan
from airflow_dlt_lineage.errors import ApprovalNeeded, SetupError, UnhealableError
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.results import HealRun
from airflow_dlt_lineage.offline.stuck import Proposal, StuckPipeline


def plan(args: Namespace) -> Result:
    settings = policy_settings(args)
    proposal = _pipeline(args).propose(HealPolicy(**settings))
    found, lines = proposal.plan, [_heading(args, proposal)]
    data = found.to_dict() | _place(args, proposal) | {"refusals": refusal_data(found.refusals), "saved_to": None}
    del data["format_version"]
    if found.refusals:
        return Result(Exit.REFUSED, [*lines, "", "It cannot be healed.", *refusal_lines(found.refusals)], data)
    if found.changes:
        lines += ["", "Changes:", *(f"  {change}" for change in found.changes), "", "SQL:", *statements(found.sql), ""]
        lines += [f"Warning: {warning}" for warning in found.warnings]
        if found.estimated_bytes:
            lines.append(f"The heal reads and rewrites about {count(found.estimated_bytes, 'byte')}.")
        lines.append("Nothing was altered. `apply` runs this SQL and finishes the load.")
    elif proposal.load_ids:
        lines.append("The tables need no change. `apply` tries the load again.")
    if args.out:
        _as_saved(args, proposal, settings).write(args.out)
        lines.append(f"Saved to {args.out}, for `apply --plan`.")
    return Result(Exit.NEEDS_FIX if found.changes else Exit.OK, lines, data | {"saved_to": args.out})


def apply(args: Namespace) -> Result:
    settings, saved = policy_settings(args), None
    if args.plan is not None:
        if set(settings) - {"max_wait_seconds"}:
            raise SetupError("A saved plan brings the options that it was made with. Give these to plan instead.")
        saved = SavedPlan.read(args.plan)
        settings = saved.policy | settings
    pipeline, policy = _pipeline(args), HealPolicy(**settings)
    proposal = pipeline.propose(policy)
    if proposal.plan.refusals:
        raise UnhealableError(*proposal.plan.refusals)
    lines, now = [_heading(args, proposal)], _as_saved(args, proposal, settings)
    if saved and saved.is_past(now):
        _require_completed(pipeline, policy, saved.load_ids)
        lines.append(f"The plan's loads ({', '.join(saved.load_ids)}) completed earlier, so there is nothing to do.")
    elif saved:
        saved.require_same(now)
        policy = replace(policy, mode="ask", preflight=True)
    run = _finish(pipeline, policy, proposal.plan.sql) if proposal.load_ids else None
    heals = run.heals if run else ()
    if run and not run.load_ids:
        lines += ["", "Nothing was loaded: another worker had dealt with this load. The pipeline can run again."]
    elif run:
        lines += [line for heal in heals for line in ("", *heal_lines(heal))]
        lines += ["", "Loaded. The pipeline can run again." if heals else "Loaded, with no change of ours to a table."]
    return Result(Exit.OK, lines, _place(args, proposal) | {"heals": [heal_data(heal) for heal in heals]})


def _require_completed(pipeline: StuckPipeline, policy: HealPolicy, load_ids: list[str]) -> None:
    if lost := sorted(set(load_ids) - pipeline.completed(load_ids, policy)):
        cause = (
            f"No load is waiting, but the dataset does not show as complete the saved plan's load {', '.join(lost)}. "
            "It was set aside or dropped, or some of its jobs failed. Nothing was altered or loaded."
        )
        raise UnhealableError(Refusal(cause, "Check whether its rows are there, and extract them again if not."))


def _finish(pipeline: StuckPipeline, policy: HealPolicy, approved_sql: tuple[str, ...]) -> HealRun:
    try:
        return pipeline.finish(policy, approved_sql)
    except ApprovalNeeded as error:
        cause = "The load turned out to need SQL that the saved plan does not hold. It was not run, and the load waits."
        refusal = Refusal(cause, "Run plan again, to review this:", sql=error.plan.sql)
        raise UnhealableError(refusal, incomplete_tables=error.incomplete_tables) from None


def _pipeline(args: Namespace) -> StuckPipeline:
    return StuckPipeline(args.pipeline, args.pipelines_dir, args.destination)


def _as_saved(args: Namespace, proposal: Proposal, settings: dict[str, Any]) -> SavedPlan:
    return SavedPlan(args.pipeline, proposal.target, list(proposal.load_ids), settings, list(proposal.plan.sql))


def _place(args: Namespace, proposal: Proposal) -> dict[str, Any]:
    return {"pipeline": args.pipeline, "target": proposal.target, "load_ids": proposal.load_ids}


def _heading(args: Namespace, proposal: Proposal) -> str:
    waiting = f"Waiting load: {', '.join(proposal.load_ids)}" if proposal.load_ids else "No load is waiting."
    return f"Pipeline {args.pipeline} on {proposal.target}\n{waiting}"
