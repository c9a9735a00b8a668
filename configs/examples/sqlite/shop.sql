-- Stands for your database: 100,000 orders of 5,000 customers.
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, product INTEGER, cents INTEGER, note TEXT);
INSERT INTO orders
SELECT value, value * 7919 % 5000, value * 104729 % 300, value * 31 % 9973, printf('%0100d', value * 48271 % 99991)
FROM generate_series(1, 100000);
CREATE INDEX orders_by_customer ON orders (customer);
