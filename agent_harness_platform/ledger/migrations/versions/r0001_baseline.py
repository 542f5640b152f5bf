"""The first format. A new ledger is made straight from `schema.py`, so only later revisions have work to do."""

revision = "0001"
down_revision = None
