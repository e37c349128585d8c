% lit(X): 2 rules, 4 literals
4.000 initiatedAt(lit(X),T) :- happensAt(on(X),T).  % support 27, precision 1.00
2.000 terminatedAt(lit(X),T) :- happensAt(off(X),T).  % support 27, precision 1.00

fluent(lit(X)) :- lamp(X).
#defined lamp/1.
#defined off/1.
#defined on/1.
