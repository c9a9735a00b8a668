SELECT product, sum(cents) FROM orders GROUP BY product ORDER BY product;
