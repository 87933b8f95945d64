<!-- A paper bag: a tub, and two hinged panels that lean shut unless a handle is pulled. -->
<mujoco model="bag">
  <asset>
    <mesh name="gable" vertex="-.002 -.07 0  .002 -.07 0  -.002 .07 0  .002 .07 0  -.002 0 .08  .002 0 .08"/>
    <mesh name="wing" vertex="-.002 0 0  .002 0 0  -.002 .07 0  .002 .07 0  -.002 0 .11  .002 0 .11"/>
  </asset>
  <default>
    <default class="paper">
      <geom type="box" rgba=".62 .45 .26 1" group="1" friction="0.8 0.005 0.0001" solref="0.01 1"/>
    </default>
    <default class="handle">
      <geom type="box" rgba=".75 .1 .1 1" group="1" friction="1.5 0.02 0.0001" solref="0.01 1"/>
    </default>
    <default class="fold">
      <joint axis="-1 0 0" range="-0.45 0.65" stiffness="0.02" springref="1.3" damping="0.004" armature="3e-4"/>
    </default>
  </default>
  <worldbody>
    <body name="bag" pos="0 0 0.8">
      <freejoint name="bag"/>
      <inertial pos="0 0 .015" mass="0.3" diaginertia="9e-4 1.4e-3 2e-3"/>
      <geom class="paper" size=".1 .07 .005" pos="0 0 .005"/>
      <geom class="paper" size=".1 .002 .03" pos="0 -.07 .03"/>
      <geom class="paper" size=".1 .002 .03" pos="0 .07 .03"/>
      <geom class="paper" size=".002 .07 .03" pos="-.1 0 .03"/>
      <geom class="paper" size=".002 .07 .03" pos=".1 0 .03"/>
      <geom class="paper" type="mesh" mesh="gable" pos="-.1 0 .06"/>
      <geom class="paper" type="mesh" mesh="gable" pos=".1 0 .06"/>
      <body name="near_panel" pos="0 -.07 .06">
        <joint name="near_fold" class="fold"/>
        <inertial pos="0 0 .055" mass="0.015" diaginertia="2e-5 5e-5 7e-5"/>
        <geom class="paper" size=".1 .002 .055" pos="0 0 .055"/>
        <geom class="paper" type="mesh" mesh="wing" pos="-.103 0 0"/>
        <geom class="paper" type="mesh" mesh="wing" pos=".103 0 0"/>
        <body name="strap" pos="0 0 .108">
          <joint name="strap" axis="1 0 0" stiffness="0.02" springref="-0.1" damping="0.002" armature="1e-4"/>
          <joint name="sway" axis="0 0 1" stiffness="0.02" damping="0.002" armature="1e-4"/>
          <inertial pos="0 -.04 0" mass="0.001" diaginertia="1e-6 1e-6 1e-6"/>
          <geom class="handle" type="capsule" size=".004" fromto="0 -.008 0 0 -.08 0"/>
          <body name="handle" pos="0 -.08 0">
            <joint name="swivel" type="ball" stiffness="0.004" damping="0.0005" armature="1e-4"/>
            <inertial pos="0 0 0" mass="0.003" diaginertia="1e-6 1e-6 1e-6"/>
            <geom class="handle" size=".01 .026 .02"/>
          </body>
        </body>
      </body>
      <body name="far_panel" pos="0 .07 .06" quat="0 0 0 1">
        <joint name="far_fold" class="fold"/>
        <inertial pos="0 0 .055" mass="0.02" diaginertia="2e-5 5e-5 7e-5"/>
        <geom class="paper" size=".1 .002 .055" pos="0 0 .055"/>
        <geom class="paper" type="mesh" mesh="wing" pos="-.106 0 0"/>
        <geom class="paper" type="mesh" mesh="wing" pos=".106 0 0"/>
      </body>
    </body>
    <body name="green" pos="0 0 0.82">
      <freejoint name="green"/>
      <inertial pos="0 0 0" mass="0.04" diaginertia="1.1e-5 1.1e-5 1.1e-5"/>
      <geom type="box" size=".02 .02 .02" rgba=".1 .7 .15 1" group="1" solref="0.01 1"/>
    </body>
    <body name="blue" pos="0 0 0.82">
      <freejoint name="blue"/>
      <inertial pos="0 0 0" mass="0.04" diaginertia="1.1e-5 1.1e-5 1.1e-5"/>
      <geom type="box" size=".02 .02 .02" rgba=".1 .25 .85 1" group="1" solref="0.01 1"/>
    </body>
  </worldbody>
  <equality>
    <joint joint1="near_fold" joint2="far_fold" solref="0.01 1"/>
  </equality>
  <contact>
    <exclude body1="near_panel" body2="far_panel"/>
    <exclude body1="strap" body2="far_panel"/>
  </contact>
</mujoco>
