<?xml version="1.0"?>
<!DOCTYPE RTKGEOMETRY>
<RTKThreeDCircularGeometry version="3">
  <SourceToIsocenterDistance>200</SourceToIsocenterDistance>
  <SourceToDetectorDistance>400</SourceToDetectorDistance>
  <Projection>
    <GantryAngle>0</GantryAngle>
    <Matrix>
                     -400                     0                     0                     0
                        0                  -400                     0                     0
                        0                     0                     1                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>15</GantryAngle>
    <Matrix>
        -386.370330515627                     0      103.527618041008                     0
                        0                  -400                     0                     0
        0.258819045102521                     0     0.965925826289068                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>30</GantryAngle>
    <Matrix>
        -346.410161513776                     0                   200                     0
                        0                  -400                     0                     0
                      0.5                     0     0.866025403784439                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>45</GantryAngle>
    <Matrix>
        -282.842712474619                     0      282.842712474619                     0
                        0                  -400                     0                     0
        0.707106781186547                     0     0.707106781186548                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>60</GantryAngle>
    <Matrix>
                     -200                     0      346.410161513775  7.27595761418343e-12
                        0                  -400                     0                     0
        0.866025403784439                     0                   0.5                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>75</GantryAngle>
    <Matrix>
        -103.527618041008                     0      386.370330515627                     0
                        0                  -400                     0                     0
        0.965925826289068                     0     0.258819045102521                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>90</GantryAngle>
    <Matrix>
    -2.44929359829471e-14                     0                   400                     0
                        0                  -400                     0                     0
                        1                     0  6.12323399573677e-17                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>105</GantryAngle>
    <Matrix>
         103.527618041008                     0      386.370330515627                     0
                        0                  -400                     0                     0
        0.965925826289068                     0    -0.258819045102521                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>120</GantryAngle>
    <Matrix>
                      200                     0      346.410161513776                     0
                        0                  -400                     0                     0
        0.866025403784439                     0                  -0.5                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>135</GantryAngle>
    <Matrix>
         282.842712474619                     0      282.842712474619                     0
                        0                  -400                     0                     0
        0.707106781186548                     0    -0.707106781186547                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>150</GantryAngle>
    <Matrix>
         346.410161513776                     0                   200                     0
                        0                  -400                     0                     0
                      0.5                     0    -0.866025403784439                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>165</GantryAngle>
    <Matrix>
         386.370330515627                     0      103.527618041008                     0
                        0                  -400                     0                     0
        0.258819045102521                     0    -0.965925826289068                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>180</GantryAngle>
    <Matrix>
                      400                     0  4.89858719658941e-14                     0
                        0                  -400                     0                     0
     1.22464679914735e-16                     0                    -1                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>195</GantryAngle>
    <Matrix>
         386.370330515627                     0     -103.527618041008 -3.63797880709171e-12
                        0                  -400                     0                     0
       -0.258819045102521                     0    -0.965925826289068                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>210</GantryAngle>
    <Matrix>
         346.410161513776                     0                  -200                     0
                        0                  -400                     0                     0
                     -0.5                     0    -0.866025403784439                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>225</GantryAngle>
    <Matrix>
         282.842712474619                     0     -282.842712474619                     0
                        0                  -400                     0                     0
       -0.707106781186547                     0    -0.707106781186548                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>240</GantryAngle>
    <Matrix>
                      200                     0     -346.410161513775  7.27595761418343e-12
                        0                  -400                     0                     0
       -0.866025403784438                     0                  -0.5                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>255</GantryAngle>
    <Matrix>
         103.527618041008                     0     -386.370330515627                     0
                        0                  -400                     0                     0
       -0.965925826289068                     0    -0.258819045102521                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>270</GantryAngle>
    <Matrix>
     7.34788079488412e-14                     0                  -400                     0
                        0                  -400                     0                     0
                       -1                     0 -1.83697019872103e-16                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>285</GantryAngle>
    <Matrix>
        -103.527618041008                     0     -386.370330515627                     0
                        0                  -400                     0                     0
       -0.965925826289068                     0      0.25881904510252                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>300</GantryAngle>
    <Matrix>
                     -200                     0     -346.410161513775 -7.27595761418343e-12
                        0                  -400                     0                     0
       -0.866025403784439                     0                   0.5                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>315</GantryAngle>
    <Matrix>
        -282.842712474619                     0     -282.842712474619                     0
                        0                  -400                     0                     0
       -0.707106781186548                     0     0.707106781186547                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>330</GantryAngle>
    <Matrix>
        -346.410161513775                     0                  -200  7.27595761418343e-12
                        0                  -400                     0                     0
                     -0.5                     0     0.866025403784438                  -200
    </Matrix>
  </Projection>
  <Projection>
    <GantryAngle>345</GantryAngle>
    <Matrix>
        -386.370330515627                     0     -103.527618041009                     0
                        0                  -400                     0                     0
       -0.258819045102522                     0     0.965925826289068                  -200
    </Matrix>
  </Projection>
</RTKThreeDCircularGeometry>
