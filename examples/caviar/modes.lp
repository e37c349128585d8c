% Modes for background.lp. A ~type place is compared with each value of that type, from both sides.

modeh(initiatedAt(moving(+id,+id),+time)).
modeh(initiatedAt(meeting(+id,+id),+time)).

modeb(distance(+id,+id,~pixels,+time)).
modeb(slowerSpeed(+id,+id,~slow,+time)).
modeb(fasterSpeed(+id,+id,~fast,+time)).
modeb(relativeSpeed(+id,+id,~fast,+time)).
modeb(headingGap(+id,+id,~degrees,+time)).
modeb(courseGap(+id,+id,~degrees,+time)).
modeb(parting(+id,+id,~trend,+time)).
modeb(walkers(+id,+id,~people,+time)).
modeb(gesturers(+id,+id,~people,+time)).
modeb(idlers(+id,+id,~people,+time)).
modeb(agitated(+id,+id,+time)).
modeb(not agitated(+id,+id,+time)).

symmetric(distance;slowerSpeed;fasterSpeed;relativeSpeed;headingGap;courseGap;parting).
symmetric(walkers;gesturers;idlers;agitated).

pixels(24;34;45;60;100).
slow(2;5;10;20).
fast(5;10;20;40).
degrees(20;40;60;90).
trend(-10;-3;3;10).
people(0;1).
