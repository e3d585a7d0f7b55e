"""The zfit PDFs, and everything else that depends on zfit."""
