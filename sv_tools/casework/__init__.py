"""System folders: packing them, enrolling, verifying, checking conditions and explaining."""
