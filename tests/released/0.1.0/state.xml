<?xml version="1.0" ?>
<State openmmVersion="8.5.2" stepCount="20" time=".20000000000000004" type="State" version="1">
	<PeriodicBoxVectors>
		<A x="2" y="0" z="0"/>
		<B x="0" y="2" z="0"/>
		<C x="0" y="0" z="2"/>
	</PeriodicBoxVectors>
	<Positions>
		<Position x="-.10081178669133027" y=".003738056478628977" z="-.0007631972813851656"/>
	</Positions>
	<Velocities>
		<Velocity x="1.306211204671528" y=".018153648904523537" z=".04508451343142952"/>
	</Velocities>
	<IntegratorParameters atoms="0" channel="0" progress="0.20000000000000004 -89.3887865151082 95.2074569886509" version="1"/>
</State>
