2.0 inertia(lit).
3.0 initiatedAt(lit(X),T) :- happensAt(on(X),T).
0.5 initiatedAt(lit(X),T) :- happensAt(knock(X),T).
1.5 terminatedAt(lit(X),T) :- happensAt(knock(X),T).
terminatedAt(lit(X),T) :- happensAt(off(X),T).
