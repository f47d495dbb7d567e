"""Put the README, and the other files that the manual links to outside docs/, in the site.

Links are written to work in the repository, and are pointed at the site's copies here.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2]
IN_SITE = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "notebooks/tour.ipynb": "tour.ipynb",
    "rkhs_jax/datasets/data/CREDITS.md": "credits.md",
}
IN_REPOSITORY = {copy: source for source, copy in IN_SITE.items()}
LOCAL_LINK = re.compile(r"(?<=\]\()[\w./-]+\.\w+(?=[#)])")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for source, copy in IN_SITE.items():
        files.append(File.generated(config, copy, abs_src_path=str(ROOT / source)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    own = page.file.src_uri
    folder = posixpath.dirname(IN_REPOSITORY.get(own, f"docs/{own}"))

    def in_site(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(folder, link[0]))
        copy = IN_SITE.get(target, target.removeprefix("docs/"))
        return posixpath.relpath(copy, posixpath.dirname(own) or ".")

    return LOCAL_LINK.sub(in_site, markdown)
