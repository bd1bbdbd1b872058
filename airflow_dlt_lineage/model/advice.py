"""Ways out that several refusals share."""

SET_ASIDE = 'set the waiting load aside (on_pending="set_aside"; in Airflow, trigger with {"dlt_pending": "set_aside"})'
REFRESH = (
    'run this resource alone (source_resources, or with_resources) and once with refresh="drop_resources", which '
    "drops the tables of every resource in that run and loads them from the start"
)
REVERT_OR_REFRESH = f"Either {REFRESH}; or undo the change and {SET_ASIDE}."
#: Ends a heal's warning. The history is searched for these words, so they must stay as they are.
SHARED_TABLE = "It is searched for NULL root keys before every merge."
TRUST = 'load regardless (on_pending="trust"; in Airflow, trigger with {"dlt_pending": "trust"})'
