"""System files, their plans, and deployed systems that enrol, verify and explain."""
