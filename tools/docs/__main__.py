import argparse
import sys
from pathlib import Path

from tools.docs.pandoc import ConversionError
from tools.docs.reference import pages

parser = argparse.ArgumentParser(
    prog="python -m tools.docs", description="Write the reference as Markdown files."
)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
try:
    texts = pages()
except ConversionError as error:
    sys.exit(str(error))
folder.mkdir(parents=True, exist_ok=True)
for name, markdown in texts.items():
    (folder / name).write_text(markdown + "\n", encoding="utf-8")
