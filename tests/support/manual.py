"""The programs that a page of the manual shows."""

import re
import shlex


def extract_python_blocks(text):
    return re.findall(r"```python\n(.*?)```", text, re.S)


def write_files(text, directory):
    """A block that follows a file's name is that file."""
    for name, content in re.findall(r"`([\w/]+\.\w+)`:\n\n```\w+\n(.*?)```", text, re.S):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)


def extract_commands(text, program=r"python run\.py|(?:PYTHONPATH=\. )?hnn-run"):
    """The arguments of each command line."""
    lines = re.findall(rf"^    (?:{program})((?:.*\\\n)*.*)", text, re.M)
    joined = (line.replace("\\\n", " ").replace("--config-dir ", "--config-dir=") for line in lines)
    return [shlex.split(line, comments=True) for line in joined]
