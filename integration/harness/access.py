"""Auth files and certificates for a test's own servers."""

import hashlib
import json
import subprocess


def write_tokens(path, **grants_by_name):
    """Replaces the auth file. Each name's token is token_of(name)."""
    entries = [
        {"name": name, "sha256": hashlib.sha256(token_of(name).encode()).hexdigest(), "grants": grants}
        for name, grants in grants_by_name.items()
    ]
    path.with_suffix(".new").write_text(json.dumps({"tokens": entries}))
    return path.with_suffix(".new").replace(path)


def token_of(name):
    return f"secret-of-{name}"


def self_signed(folder, name):
    """Makes a certificate for 127.0.0.1 that is its own authority, and returns its file and its key's."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        ["openssl", *request.split(), *names, "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    return certificate, key
