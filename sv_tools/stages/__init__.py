"""One file a stage, with its options, its batch run and its one-side form.

A stage's file imports numpy and the numeric packages inside its methods, so that help and planning stay
quick.
"""
