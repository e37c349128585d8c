% lit(X): 4 rules, 7 literals
20.000 inertia(lit).
3.042 initiatedAt(lit(X),T) :- happensAt(on(X),T).  % support 52, precision 1.00
1.563 initiatedAt(lit(X),T) :- not happensAt(off(X),T), fluent(lit(X)), time(T).  % support 2344, precision 0.49
1.801 terminatedAt(lit(X),T) :- happensAt(off(X),T).  % support 52, precision 1.00
1.625 terminatedAt(lit(X),T) :- fluent(lit(X)), time(T).  % support 2396, precision 0.52

fluent(lit(X)) :- lamp(X).
#defined lamp/1.
#defined off/1.
#defined on/1.
