"""Small wheels, sound or damaged."""

import base64
import hashlib
import zipfile


def make_wheel(folder, files, name="demo", version="1.0", tag="py3-none-any", *, metadata="", tampered=None):
    """`tampered` files are written after RECORD has been worked out."""
    info = f"{name}-{version}.dist-info"
    contents = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    contents = {name: data.encode() if isinstance(data, str) else data for name, data in contents.items()}
    record = f"{info}/RECORD,,\n"
    for member, text in contents.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(text).digest()).decode().rstrip("=")
        record += f"{member},sha256={digest},{len(text)}\n"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in {**contents, f"{info}/RECORD": record, **(tampered or {})}.items():
            if text is not None:
                wheel.writestr(member, text)
    return path
