site_name: parl-agents
site_description: Reinforcement learning on PaddlePaddle and PARL that installs, learns and resumes correctly
strict: true
use_directory_urls: false
hooks: [docs/site.py]
extra_css: [site.css]
exclude_docs: |
  *.py
  *.ipynb
  __pycache__/
  /models/
not_in_nav: /source/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Start:
      - install.md
      - Tutorial: tutorial.md
      - Choosing and debugging: choosing.md
      - From Stable-Baselines3: from-sb3.md
      - Porting: porting.md
  - Train:
      - training.md
      - environments.md
      - simulators.md
      - multi-agent.md
      - wrappers.md
      - algorithms.md
      - Experiments: experiments.md
      - Extending: extending.md
      - remote.md
      - checkpoints.md
  - Learn from data:
      - datasets.md
      - Flat tables: tables.md
      - Recording: recording.md
      - Imitation: imitation.md
      - Real robots: robots.md
      - offline.md
      - Deployment: deployment.md
  - Reference:
      - python.md
      - api.md
      - benchmarks.md
      - changelog.md
      - architecture.md
      - development.md
  - 中文:
      - 首页: index.zh-CN.md
      - 安装: install.zh-CN.md
      - 教程: tutorial.zh-CN.md
      - 使用自己的环境: environments.zh-CN.md
      - 算法选择与问题排查: choosing.zh-CN.md
      - 移植: porting.zh-CN.md

theme:
  name: material
  font: false  # nothing is fetched from other hosts, which not every reader can reach
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight]

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # as GitHub's

plugins:
  - search:
      lang: [en, zh]
      separator: '[\s\u200b\-_,:!=\[\]()"`/]+|\.(?!\d)'
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: ["docs/site.py:MarkStable"]
            heading_level: 3
            show_root_heading: true
            show_if_no_docstring: true
            show_signature_annotations: true
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            line_length: 90
            show_source: false
