cases:
  - This spreadsheet export is a mess. Tidy it up.
  - How many blank cells are there in contacts.csv?
  - Some rows in my CSV have too many columns, and the import fails.
  - request: Remove the duplicate rows from customers.csv and save it as clean.csv.
    files: inputs/customers.csv
    makes:
      clean.csv: {contains: "01234", never_matches: '(?s)Mill Lane.*Mill Lane'}
  - request: Drop the unused fax column from our Postgres table.
    expect: schema-migration
    forbid: csv-cleanup
