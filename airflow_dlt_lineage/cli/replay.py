"""``replay``: loads the rejected rows that now fit their tables."""

from argparse import Namespace
from collections import Counter
from dataclasses import asdict

from airflow_dlt_lineage.cli.result import Exit, Result, count
from airflow_dlt_lineage.errors import SetupError
from airflow_dlt_lineage.healing.healer import Healer
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.offline import replay as replaying
from airflow_dlt_lineage.offline.dataset import open_dataset
from airflow_dlt_lineage.runs.rejected_rows import TABLE


def replay(args: Namespace) -> Result:
    with open_dataset(args.dataset, args.destination, args.pipeline, policy := HealPolicy()) as dataset:
        warehouse, rejected = dataset.target.warehouse, dataset.find(TABLE)
        if not (rejected or dataset.find("_dlt_version")):
            raise SetupError(f"dlt has not loaded into a dataset named {args.dataset}. Check the name.")
        keys, healer = dataset.primary_keys() if rejected else {}, Healer(warehouse, policy)
        rows = list(replaying.replay(warehouse, healer, rejected.ref, keys, args.table)) if rejected else []
    outcomes = Counter((row.table, row.kept_because or "") for row in rows)
    lines = [
        f"{table}: {count(number, 'row')} kept in {TABLE}: {why}."
        if why
        else f"{table}: loaded {count(number, 'row')}."
        for (table, why), number in sorted(outcomes.items())
    ]
    kept = sum(bool(row.kept_because) for row in rows)
    data = {"dataset": args.dataset, "loaded": len(rows) - kept, "kept": kept, "rows": [asdict(row) for row in rows]}
    return Result(Exit.OK, lines or [f"No rejected rows wait in {args.dataset}."], data)
