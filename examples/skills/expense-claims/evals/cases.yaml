cases:
  - Can I expense the taxi from the airport?
  - I lost the receipt for a customer lunch. Will I still be reimbursed?
  - How do I claim back the monitor that I bought for work?
  - request: How much can I expense for a hotel in London?
    reads: references/limits.md
    answer: {contains: "240"}
  - request: And for meals?
    history: [How much can I expense for a hotel in Berlin?]
    answer: {contains: "55"}
  - request: Convert 120 miles to kilometres.
    expect: convert_units
    forbid: expense-claims
