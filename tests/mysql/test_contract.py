"""The contract of every warehouse. That of conversions is left out, since MySQL refuses them."""

from tests.contract.test_warehouse import (  # noqa: F401
    make,
    target,
    test_a_plan_with_odd_names_applies_twice_and_rewrites_no_value,
    test_a_type_reads_back_as_dlt_wrote_it,
    test_inspect_tells_tables_from_views_and_leaves_out_what_is_absent,
    test_text_stays_text,
    text,
    warehouse,
)
from tests.support.sites import only

pytestmark = only("mysql")
