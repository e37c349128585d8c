% The predicates of the WoLED paper: how near two people are, and whether they face along the same axis.

presentAt(X,T) :- coords(X,_,_,T).

near(X,Y,(X1-X2)**2+(Y1-Y2)**2,T) :-
    coords(X,X1,Y1,T), coords(Y,X2,Y2,T), X != Y, (X1-X2)**2+(Y1-Y2)**2 <= 34*34.
close(X,Y,L,T) :- near(X,Y,Squared,T), L = (24;25;30;34), Squared <= L*L.

aligned(X,Y,T) :- orientation(X,A,T), orientation(Y,B,T), X != Y, |A-B| <= 45.

% Not every recording has these.
#defined running/1.
#defined abrupt/1.
