cases:
  - The site is down and customers are getting 502 errors.
  - I am on call and the error rate alert is firing. What do I do?
  - Production started failing ten minutes after the deploy. Help!
  - request: Payments are failing for everyone right now. What severity is this, and whom do I page?
    reads: references/severity.md
    answer: {contains: [SEV1, engineering lead]}
  - request: Write the postmortem for last Tuesday's outage.
    expect: incident-review
    forbid: incident-response
