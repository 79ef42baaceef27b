"""The Python API on arrays, in scikit-learn's conventions, over the same code as the stages."""
