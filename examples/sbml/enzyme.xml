<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2">
  <model id="enzyme_model" name="enzyme">
    <listOfCompartments>
      <compartment id="default_compartment" name="default compartment" spatialDimensions="3" size="1" constant="true"/>
    </listOfCompartments>
    <listOfSpecies>
      <species id="S" compartment="default_compartment" initialAmount="10" hasOnlySubstanceUnits="true" boundaryCondition="false" constant="false"/>
      <species id="C" compartment="default_compartment" initialAmount="0" hasOnlySubstanceUnits="true" boundaryCondition="false" constant="false"/>
      <species id="P" compartment="default_compartment" initialAmount="0" hasOnlySubstanceUnits="true" boundaryCondition="false" constant="false"/>
    </listOfSpecies>
    <listOfParameters>
      <parameter id="total" value="0.2" constant="true"/>
      <parameter id="k_on" value="100" constant="true"/>
      <parameter id="k_off" value="300" constant="true"/>
      <parameter id="k_cat" value="5" constant="true"/>
      <parameter id="binding" constant="false"/>
    </listOfParameters>
    <listOfRules>
      <rateRule variable="S">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <minus/>
            <ci> binding </ci>
          </apply>
        </math>
      </rateRule>
      <rateRule variable="C">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <minus/>
            <ci> binding </ci>
            <apply>
              <times/>
              <ci> k_cat </ci>
              <ci> C </ci>
            </apply>
          </apply>
        </math>
      </rateRule>
      <rateRule variable="P">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <times/>
            <ci> k_cat </ci>
            <ci> C </ci>
          </apply>
        </math>
      </rateRule>
      <assignmentRule variable="binding">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply>
            <minus/>
            <apply>
              <times/>
              <ci> k_on </ci>
              <apply>
                <minus/>
                <ci> total </ci>
                <ci> C </ci>
              </apply>
              <ci> S </ci>
            </apply>
            <apply>
              <times/>
              <ci> k_off </ci>
              <ci> C </ci>
            </apply>
          </apply>
        </math>
      </assignmentRule>
    </listOfRules>
  </model>
</sbml>
