cases:
  - Yesterday's incident is resolved. Write up the root cause and the lessons learned.
  - Turn this chat log into a blameless postmortem with a timeline.
  - What follow-up actions should come out of last week's incident?
  - request: Draft a postmortem. A certificate expired at 09:00 UTC, sign-in failed, and Sam renewed it at 09:40.
    reads: references/template.md
    answer: {contains: Where we were lucky, never_matches: '\bSam\b'}
    rubric: Proposes an action that changes a system, such as automatic renewal.
  - request: The API is down right now and alerts keep firing.
    expect: incident-response
    forbid: incident-review
