cases:
  - request: How many kilometres is 26.2 miles?
    arguments: {value: 26.2, source: mi, target: km}
    answer: {contains: "42"}
  - request: What is 350 Fahrenheit in Celsius?
    arguments: {value: 350, source: F, target: C}
  - request: My suitcase weighs 50 pounds. What is that in kilograms?
    arguments: {value: 50, source: lb, target: kg}
  - Convert 6 feet to metres.
  - request: How do I get reimbursed for a flight that I paid for in dollars?
    expect: expense-claims
    forbid: convert_units
