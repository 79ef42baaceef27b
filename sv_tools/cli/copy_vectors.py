from sv_tools.cli.command import NoOptions, command


@command(NoOptions, "vectors", "output")
def main(settings: NoOptions, source: str, target: str) -> None:
    """VECTORS is a stage's output or a Kaldi specifier such as ark:-. OUTPUT is FILE.npz or a specifier."""
    from sv_tools.stages.common.export import copy_vectors

    copy_vectors(source, target)
