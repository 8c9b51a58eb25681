site_name: wheelweld
site_description: One wheel, every CUDA major
site_dir: build/site
strict: true

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, search.highlight]

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Guides:
      - guides/cython.md
      - guides/cmake.md
      - guides/torch.md
      - guides/one-name.md
      - guides/monorepo.md
      - guides/release.md
  - Help:
      - installing.md
      - troubleshooting.md
  - Concepts:
      - concepts/overview.md
      - concepts/builds.md
      - concepts/kernels.md
      - concepts/merged-wheels.md
      - concepts/uv.md
      - concepts/init.md
      - concepts/releases.md
      - concepts/cython-abi.md
      - concepts/test-jobs.md
      - concepts/architecture.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/matrix.md
      - reference/findings.md
      - reference/merging.md
      - reference/formats.md
  - The project:
      - benchmarks.md
      - limits.md
      - development.md
