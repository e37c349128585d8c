% lit(X): 4 rules, 7 literals
2.000 inertia(lit).
2.781 initiatedAt(lit(X),T) :- happensAt(on(X),T).  % support 27, precision 1.00
1.747 initiatedAt(lit(X),T) :- not happensAt(off(X),T), fluent(lit(X)), time(T).  % support 1171, precision 0.52
1.815 terminatedAt(lit(X),T) :- happensAt(off(X),T).  % support 27, precision 1.00
1.389 terminatedAt(lit(X),T) :- fluent(lit(X)), time(T).  % support 1198, precision 0.49

fluent(lit(X)) :- lamp(X).
#defined lamp/1.
#defined off/1.
#defined on/1.
