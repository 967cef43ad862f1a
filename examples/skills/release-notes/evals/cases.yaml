cases:
  - Draft the changelog for next week's release.
  - Turn these merged pull requests into a what's new post for customers.
  - We ship 3.1 tomorrow. Announce what changed in this version.
  - request: >-
      Write release notes for 2.4. The default timeout fell from 60 to 30 seconds (OPS-311), we refactored the parser,
      and export no longer crashes on empty tables.
    answer: {contains: Action needed, lacks: OPS-311}
    rubric:
      - Treats the shorter timeout as a change that needs action.
      - Leaves out the refactoring.
  - request: Write a commit message for my staged changes.
    expect: commit-message
    forbid: release-notes
