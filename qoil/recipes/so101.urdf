<!-- The kinematics of an SO-101, down to the point between its fingers, with each joint's zero in mid-range.
     The dimensions are those of TheRobotStudio's SO-ARM100 design. The limits are wide: a recipe sets its own. -->
<robot name="so101">
  <link name="base"/>
  <link name="shoulder"/>
  <link name="upper_arm"/>
  <link name="lower_arm"/>
  <link name="wrist"/>
  <link name="hand"/>
  <link name="tip"/>
  <joint name="shoulder_pan" type="revolute">
    <parent link="base"/><child link="shoulder"/><origin xyz="0.0388 0 0.0624" rpy="3.1416 0 -3.1416"/><axis xyz="0 0 1"/>
    <limit lower="-1.92" upper="1.92" effort="3" velocity="5"/>
  </joint>
  <joint name="shoulder_lift" type="revolute">
    <parent link="shoulder"/><child link="upper_arm"/><origin xyz="-0.0304 -0.0183 -0.0542" rpy="-1.5708 -1.5708 0"/><axis xyz="0 0 1"/>
    <limit lower="-1.92" upper="1.92" effort="3" velocity="5"/>
  </joint>
  <joint name="elbow_flex" type="revolute">
    <parent link="upper_arm"/><child link="lower_arm"/><origin xyz="-0.1126 -0.028 0" rpy="0 0 1.5708"/><axis xyz="0 0 1"/>
    <limit lower="-1.92" upper="1.92" effort="3" velocity="5"/>
  </joint>
  <joint name="wrist_flex" type="revolute">
    <parent link="lower_arm"/><child link="wrist"/><origin xyz="-0.1349 0.0052 0" rpy="0 0 -1.5708"/><axis xyz="0 0 1"/>
    <limit lower="-1.92" upper="1.92" effort="3" velocity="5"/>
  </joint>
  <joint name="wrist_roll" type="revolute">
    <parent link="wrist"/><child link="hand"/><origin xyz="0 -0.0611 0.0181" rpy="1.5708 0.0487 3.1416"/><axis xyz="0 0 1"/>
    <limit lower="-2.8" upper="2.8" effort="3" velocity="5"/>
  </joint>
  <joint name="to_tip" type="fixed">
    <parent link="hand"/><child link="tip"/><origin xyz="-0.0079 -0.0002 -0.0981" rpy="0 3.1416 0"/>
  </joint>
</robot>
