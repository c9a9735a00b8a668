SELECT count(*), sum(cents) FROM orders WHERE customer BETWEEN 1000 AND 1999;
