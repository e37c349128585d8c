% General knowledge about tracked people: distances, speeds, headings and durations. It looks only at the past.
% Lengths are in pixels, speeds in pixels a second, at 25 frames a second.
% Clingo has no square root, so a vector's length is taken as (7*(|A|+|B|) + 3*||A|-|B||) / 10, at most 8% too long.

presentAt(X,T) :- coords(X,_,_,T).

% Frames since the track began.
age(X,0,T) :- presentAt(X,T), not presentAt(X,T-1).
age(X,N+1,T+1) :- age(X,N,T), presentAt(X,T+1).

% For a distance that estimate is refined by a step of Newton's method. Pairs over 120 apart are not measured.
distance(X,Y,(Guess + (A*A+B*B)/Guess + 1) / 2,T) :-
    coords(X,X1,Y1,T), coords(Y,X2,Y2,T), X != Y, A = |X1-X2|, B = |Y1-Y2|, A*A + B*B <= 120*120,
    Guess = (7*(A+B) + 3*|A-B|) / 10 + 1.
accompanied(X,T) :- distance(X,_,_,T).

% Velocity over the last 10 and 30 frames. A younger track has Back frames to look at, counted as at least 5.
velocity(X,Span,25*(X1-X0)/Frames,25*(Y1-Y0)/Frames,T) :-
    accompanied(X,T), age(X,N,T), Span = (10;30), Back = (N + Span - |N-Span|) / 2, Frames = (Back + 5 + |Back-5|) / 2,
    coords(X,X1,Y1,T), coords(X,X0,Y0,T-Back).
speed(X,(7*(|A|+|B|) + 3*||A|-|B||) / 10,T) :- velocity(X,10,A,B,T).

% The direction of travel in degrees, right to within 5.
heading(X,Span,90 - 90*A/(|A|+|B|),T) :- velocity(X,Span,A,B,T), B >= 0, |A|+|B| > 0.
heading(X,Span,270 + 90*A/(|A|+|B|),T) :- velocity(X,Span,A,B,T), B < 0.

slowerSpeed(X,Y,(A + B - |A-B|) / 2,T) :- distance(X,Y,_,T), speed(X,A,T), speed(Y,B,T).
fasterSpeed(X,Y,(A + B + |A-B|) / 2,T) :- distance(X,Y,_,T), speed(X,A,T), speed(Y,B,T).
headingGap(X,Y,180 - ||A-B| - 180|,T) :- distance(X,Y,_,T), heading(X,10,A,T), heading(Y,10,B,T).
courseGap(X,Y,180 - ||A-B| - 180|,T) :- distance(X,Y,_,T), heading(X,30,A,T), heading(Y,30,B,T).

% How fast one moves as seen from the other, over the last 30 frames.
relativeSpeed(X,Y,(7*(A+B) + 3*|A-B|) / 10,T) :-
    distance(X,Y,_,T), velocity(X,30,A1,B1,T), velocity(Y,30,A2,B2,T), A = |A1-A2|, B = |B1-B2|.

% How fast the distance grows; negative while they approach.
parting(X,Y,25*(D-Before)/10,T) :- distance(X,Y,D,T), distance(X,Y,Before,T-10).

% How many of the two are doing something.
doing(X,1,0,0,T) :- accompanied(X,T), happensAt(walking(X),T).
doing(X,0,1,0,T) :- accompanied(X,T), happensAt(active(X),T).
doing(X,0,0,1,T) :- accompanied(X,T), happensAt(inactive(X),T).
doing(X,0,0,0,T) :- accompanied(X,T), rough(X,T).
walkers(X,Y,A+B,T) :- distance(X,Y,_,T), doing(X,A,_,_,T), doing(Y,B,_,_,T).
gesturers(X,Y,A+B,T) :- distance(X,Y,_,T), doing(X,_,A,_,T), doing(Y,_,B,_,T).
idlers(X,Y,A+B,T) :- distance(X,Y,_,T), doing(X,_,_,A,T), doing(Y,_,_,B,T).

% One of the two ran or moved abruptly within the last four seconds.
rough(X,T) :- happensAt(running(X),T).
rough(X,T) :- happensAt(abrupt(X),T).
sinceRough(X,0,T) :- rough(X,T).
sinceRough(X,N+1,T+1) :- sinceRough(X,N,T), N < 100, presentAt(X,T+1), not rough(X,T+1).
agitated(X,Y,T) :- distance(X,Y,_,T), sinceRough(X,_,T).
agitated(X,Y,T) :- distance(X,Y,_,T), sinceRough(Y,_,T).

% Not every recording has these.
#defined running/1.
#defined abrupt/1.
#defined active/1.
#defined inactive/1.
#defined agitated/3.
