"""System files, plans, the scripts that jobs run, and audits."""
