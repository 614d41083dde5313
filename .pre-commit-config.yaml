# The hooks use the tools that `scripts/install.sh dev` installs, so their versions are those of CI.
repos:
  - repo: local
    hooks:
      - { id: ruff-check, name: ruff check, entry: .venv/bin/ruff check --fix, language: system, types: [python] }
      - { id: ruff-format, name: ruff format, entry: .venv/bin/ruff format, language: system, types: [python] }
      - { id: mypy, name: mypy, entry: .venv/bin/mypy, language: system, files: ^src/.*\.py$, pass_filenames: false }
      - { id: imports, name: import contracts, entry: .venv/bin/lint-imports, language: system, types: [python], pass_filenames: false }
      - { id: eslint, name: eslint, entry: npx --no eslint, language: system, types: [javascript] }
