"""Follows a page as its reader would, in one Python session and a shell, and writes what each step printed as JSON.

It is run as a program, by an interpreter that has only what the page installs. The steps come on standard input.
"""

import contextlib
import io
import json
import subprocess
import sys


def follow(language, code, names):
    if language == "sh":
        shell = subprocess.run(["sh", "-ec", code], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return shell.stdout + (f"exit code {shell.returncode}\n" if shell.returncode else "")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


if __name__ == "__main__":
    session = {}
    json.dump([follow(language, code, session) for language, code in json.load(sys.stdin)], sys.stdout)
