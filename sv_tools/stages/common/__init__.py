"""What several stages share. Stages import these modules only when they run."""
