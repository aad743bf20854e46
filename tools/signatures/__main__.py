from pathlib import Path

from tools.signatures.files import stub_files

for path, source in stub_files().items():
    (Path(__file__).parents[2] / path).write_text(source, encoding="utf-8")
    print(f"{path}: {source.count('def ')} signatures")
