from sv_tools.cli.command import NoOptions, command


@command(NoOptions, "rspecifier", "wspecifier")
def main(settings: NoOptions, source: str, target: str) -> None:
    """It takes Kaldi's specifiers, as in: copy-feats scp:feats.scp ark,t:-"""
    from sv_tools.formats import kaldi

    kaldi.write_table(target, kaldi.read_table(source, vectors=False), vectors=False, source=source)
