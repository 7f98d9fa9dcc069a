"""The archive, the wallet and the ledger."""
