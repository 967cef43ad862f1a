cases:
  - This SELECT takes 40 seconds. Can you speed it up?
  - Why does the plan show a sequential scan on orders? Here is the EXPLAIN output.
  - The dashboard's SQL query keeps timing out.
  - request: Which index would make this query faster? SELECT * FROM orders WHERE tenant_id = 7 AND status = 'open'
    answer: {contains: deleted_at}
  - request: Write a migration that adds a NOT NULL column to the orders table.
    expect: schema-migration
    forbid: slow-query
