"""Behaviour that a test can choose."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Switches:
    # Unconfirmed on BigQuery. True accepts the request.
    required_parquet_into_nullable: bool = False
    sent_schema_cures_parquet: bool = False
    several_drop_not_null: bool = False
    add_with_alter_column: bool = False
    drop_not_null_on_key_column: bool = False
    copy_required_into_nullable: bool = False
    copy_nullable_into_required: bool = False
    relaxation_covers_absent_field: bool = False

    # BigQuery has been seen to do both.
    schema_mismatch_on_post: bool = False
    nullable_query_into_required: bool = True

    # Limits.
    table_update_rate_limit: bool = False
    object_write_interval: float = 0
    information_schema_lag: float = 0
    max_partitions_per_job: int = 4000
