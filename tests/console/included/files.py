"""The files of the policy in `tests.teams`."""

OWN, SPEECH, VISION = "policy.yaml", "teams/science/speech.yaml", "teams/science/vision.yaml"


def texts(folder):
    """Of every file, so that one which a save left behind shows too."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode() for path in files}


def changed_since(before, folder):
    now = texts(folder)
    return {name: now.get(name) for name in before | now if before.get(name) != now.get(name)}
