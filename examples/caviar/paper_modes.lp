% Modes for paper_background.lp.

modeh(initiatedAt(moving(+id,+id),+time)).
modeh(initiatedAt(meeting(+id,+id),+time)).

modeb(happensAt(walking(+id),+time)).
modeb(not happensAt(walking(+id),+time)).
modeb(happensAt(active(+id),+time)).
modeb(not happensAt(active(+id),+time)).
modeb(happensAt(inactive(+id),+time)).
modeb(not happensAt(inactive(+id),+time)).
modeb(happensAt(running(+id),+time)).
modeb(not happensAt(running(+id),+time)).
modeb(happensAt(abrupt(+id),+time)).
modeb(not happensAt(abrupt(+id),+time)).
modeb(close(+id,+id,#pixels,+time)).
modeb(not close(+id,+id,#pixels,+time)).
modeb(aligned(+id,+id,+time)).
modeb(not aligned(+id,+id,+time)).

symmetric(close;aligned).
