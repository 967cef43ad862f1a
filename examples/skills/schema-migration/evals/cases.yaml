cases:
  - I need to rename the email column without downtime.
  - Is this ALTER TABLE migration safe to run on the live database?
  - Drop the legacy_id column from the customers table.
  - request: Write a migration that adds a foreign key constraint from invoices to customers.
    reads: references/locks.md
    answer: {contains: [NOT VALID, lock_timeout]}
  - request: Our Postgres search query got slow. Can you read its EXPLAIN plan?
    expect: slow-query
    forbid: schema-migration
