cases:
  - What should the commit message for this diff say?
  - I am squashing five commits into one. Give me a subject and a body.
  - My last git commit just says "fix stuff". Improve it.
  - request: Describe my staged change for git. In billing/ I round tax per line, since totals were a cent off. Ticket OPS-311.
    answer: {contains: ["billing:", "Refs: OPS-311"]}
  - request: Add an entry to the changelog for version 1.8.
    expect: release-notes
    forbid: commit-message
