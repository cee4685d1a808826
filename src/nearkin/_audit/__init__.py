"""Measure what would make a score better than new rows will bear out, and say how to split.

One test serves for keys and for orders: do a row's nearest neighbours share its key, or lie beside
it, far beyond chance; and does a quick model's score fall when they are barred? Nothing changes
unless it does. A column's name, read by `hints`, says what is tested first, and which of the two
measured scores new rows are likely to earn.
"""

from nearkin._audit.columns import AuditedColumn, audited_table
from nearkin._audit.policy import audit, policy_for_subject

__all__ = ["AuditedColumn", "audit", "audited_table", "policy_for_subject"]
