cases:
  - Here is the transcript of today's planning meeting. Write the minutes.
  - Pull the action items out of my notes from the standup.
  - Recap this call for the people who missed it.
  - request: 'Write minutes from these meeting notes: we agreed to launch in May, and someone should update the prices.'
    answer: {contains: [Decisions, unassigned]}
  - request: Write the root cause analysis for the incident that we had on Friday.
    expect: incident-review
    forbid: meeting-minutes
