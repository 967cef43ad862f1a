# A change to any file can break another skill's link or dependency, so each hook checks the whole library.
# A user's `args` replace these, so what keeps a hook to the repository stands in its `entry`.
- id: skillcue-lint
  name: skillcue lint
  description: Find errors in Agent Skills. Add --fix to the arguments for the safe repairs.
  entry: skillcue lint --here
  args: [--level, error]
  language: python
  pass_filenames: false
  always_run: true
- id: skillcue-scan
  name: skillcue scan
  description: Screen Agent Skills for harmful code and instructions.
  entry: skillcue scan --skills .
  language: python
  pass_filenames: false
  always_run: true
